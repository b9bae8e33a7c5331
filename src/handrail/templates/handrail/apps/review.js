(() => {
  "use strict";
  const { call, explain, words } = handrail;
  const $ = (id) => document.getElementById(id);
  let review, busy = false, asOutput = false;

  function say(id, text) {
    $(id).hidden = !text;
    $(id).textContent = text || "";
  }

  function fail(error, again) {
    $("failure").hidden = !error;
    say("reason", error && explain(error));
    $("retry").hidden = !again;
    $("retry").onclick = again;
    if (error && !review) $("diff").hidden = true;
  }

  function paint() {
    const { state, can = [], more_rows: more } = review;
    const hasChanges = state !== "unchanged", hadFocus = $("footer").contains(document.activeElement);
    $("diff").hidden = $("footer").hidden = !hasChanges;
    $("empty").hidden = hasChanges;
    $("diff").classList.toggle("past", ["discarded", "rejected", "expired"].includes(state));
    $("badge").className = state;
    say("badge", hasChanges && words(`badge-${state}`));
    say("state", hasChanges && words(state, review));
    say("more", more && words("more-rows", review));
    for (const id of ["save", "discard"]) $(id).hidden = state !== "draft" || !can.includes(id);
    $("refresh").hidden = $("open").hidden = state !== "waiting";
    if (hadFocus && document.activeElement.hidden) $("state").focus();
  }

  async function show({ outputs, meta }) {
    if (outputs.incomplete) return refresh(outputs); // The model's copy was shortened, and may lack conflicts.
    const html = meta.diff ?? outputs.html;
    if (html === undefined && !asOutput) {
      asOutput = true; // This host drops _meta.
      return refresh(outputs);
    }
    // The diff and its version change together, so Save can never stand for a diff that is not on show.
    review = outputs;
    $("diff").innerHTML = html; // The server has escaped every value in it.
    $("diff").ariaBusy = false;
    const conflicts = (review.changes ?? []).filter((change) => "theirs" in change);
    say("warning", conflicts.length && explain({ errors: conflicts.map(({ field, theirs }) => ({ path: field, theirs })) }));
    paint();
  }

  async function refresh({ entity, approval_url: proposal }) {
    await show(await call("review_refresh", { ...(proposal ? { proposal } : { entity }), as_output: asOutput }));
  }

  async function run(work, repeatable) {
    if (busy) return;
    const setBusy = (value) => document.querySelectorAll("button").forEach((one) => (one.ariaDisabled = busy = value));
    setBusy(true);
    fail(null);
    await work().catch((error) => fail(error, repeatable && (() => run(work, true))));
    setBusy(false);
  }

  // The text holds no value of the site's, since it may be sent as the user's own words.
  async function tellModel(text) {
    if (!(await handrail.updateContext(text))) await handrail.sendMessage(text);
  }

  async function finish(decision) {
    const { entity, version } = review;
    let outputs;
    try {
      ({ outputs } = await call("review_finish", { entity, version, decision }));
    } catch (error) {
      say("warning", null);
      if (error.category) handrail.updateContext(`The user tried to ${decision} ${entity}, which failed: ${error.message}`);
      throw error;
    }
    if (outputs.state === "changed") {
      await refresh(review);
      return say("warning", words("changed"));
    }
    Object.assign(review, outputs);
    say("warning", null);
    paint();
    tellModel({
      saved: `In the review, the draft ${entity} was saved as ${outputs.ref}. The change is ${outputs.change}.`,
      discarded: `In the review, the changes in the draft ${entity} were discarded. Nothing was saved.`,
      waiting: `In the review, the draft ${entity} was proposed. Nothing is saved until a person approves it at ${outputs.approval_url}`,
    }[outputs.state]);
  }

  $("save").onclick = () => run(() => finish("save"));
  $("discard").onclick = () => run(() => finish("discard"));
  $("refresh").onclick = () => run(async () => {
    await refresh(review);
    const { state, approval_url: url } = review;
    if (state !== "waiting") tellModel(`The proposal at ${url} is ${state}. entity_review has the details.`);
  });
  $("open").onclick = () => run(async () => {
    if (!(await handrail.openLink(review.approval_url))) throw new Error(words("unopened", { url: review.approval_url }));
  });

  handrail.ready.catch(fail);
  handrail.on("cancel", () => fail({ message: words("cancelled") }));
  handrail.on("result", (result) => (result.ok ? run(() => show(result), true) : fail(result)));
})();
