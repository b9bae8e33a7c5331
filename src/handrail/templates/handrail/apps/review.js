(() => {
  "use strict";
  const { call, explain, words } = handrail;
  const $ = (id) => document.getElementById(id);
  let review, subject, busy = false, asOutput = false;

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
    $("diff").classList.toggle("past", ["discarded", "rejected", "withdrawn", "expired"].includes(state));
    $("badge").className = state;
    say("badge", hasChanges && words(`badge-${state}`));
    say("state", hasChanges && words(state === "draft" && review.waiting ? "proposed" : state, review));
    say("more", more && words("more-rows", review));
    for (const id of ["save", "discard"]) $(id).hidden = state !== "draft" || !can.includes(id);
    $("withdraw").hidden = state !== "waiting" || !can.some((verb) => verb !== "save");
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

  // A host may open this page days later with the result that it stored, so the site is asked how things stand.
  async function start(result) {
    try {
      await refresh(result.outputs);
    } catch (error) {
      // The site may refuse, as when the draft has expired. If it only cannot be reached, the result is all there is.
      if (error.category) throw error;
      return show(result);
    }
    if (result.outputs.state === "draft" && review.state === "unchanged") say("nothing", words("settled"));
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
    const { version, approval_url: proposal } = review, entity = proposal ? undefined : review.entity;
    const about = proposal ? { proposal } : { entity, version };
    let outputs;
    try {
      ({ outputs } = await call("review_finish", { ...about, decision }));
    } catch (error) {
      say("warning", null);
      if (error.category) handrail.updateContext(`The user tried to ${decision} ${entity ?? proposal}, which failed: ${error.message}`);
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
      withdrawn: entity
        ? `In the review, the changes in the draft ${entity} were discarded, and its proposal was withdrawn. Nothing was saved.`
        : `In the review, the proposal at ${proposal} was withdrawn. Nothing was saved.`,
      waiting: `In the review, the draft ${entity} was proposed. Nothing is saved until a person approves it at ${outputs.approval_url}`,
    }[outputs.state]);
  }

  $("save").onclick = () => run(() => finish("save"));
  $("discard").onclick = $("withdraw").onclick = () => run(() => finish("discard"));
  $("refresh").onclick = () => run(async () => {
    await refresh(review);
    const { state, approval_url: url } = review;
    if (state !== "waiting") tellModel(`The proposal at ${url} is ${state}. entity_review has the details.`);
  });
  const open = (url) => run(async () => {
    if (!(await handrail.openLink(url))) throw new Error(words("unopened", { url }));
  });
  $("open").onclick = () => open(review.approval_url);
  // A sandboxed page cannot follow a link itself.
  $("diff").onclick = (event) => {
    const link = event.target.closest("a");
    if (link) event.preventDefault(), open(link.getAttribute("href"));
  };

  handrail.ready.catch(fail);
  handrail.on("cancel", () => fail({ message: words("cancelled") }));
  handrail.on("result", (result) => {
    // A host may send a result again, or pass on those of the page's own calls. Only a review of something else is news.
    const { entity, approval_url: url, can } = result.outputs ?? {};
    if (subject && (!can || [subject, review?.approval_url].includes(entity ?? url))) return;
    if (!result.ok) return fail(result);
    subject = entity ?? url;
    run(() => start(result), true);
  });
})();
