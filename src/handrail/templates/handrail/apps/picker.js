(() => {
  "use strict";
  const { call, element, words } = handrail;
  const $ = (id) => document.getElementById(id);
  const grid = $("grid"), search = $("search");
  const PAGE = 12;
  const previews = new Map(), picked = new Map();
  let media, target, multiple, ending, approvalUrl, typing, subject;
  let trail = [null]; // the cursor of each page so far
  let numbered = true, pageKey = "", finishing = false, turn = 0;
  let queue = Promise.resolve();

  // One call at a time, so that clicks reach the draft in the order that they were made.
  const inTurn = (work) => (queue = queue.then(work).catch(fail));

  function fail(error, again) {
    if (!again && document.activeElement === $("retry")) search.focus();
    $("failure").hidden = !error;
    $("reason").textContent = error ? handrail.explain(error) : "";
    $("retry").hidden = !again;
    $("retry").onclick = again;
  }

  function show({ outputs, meta }) {
    const hadFocus = grid.contains(document.activeElement);
    if (outputs.target?.version !== target?.version) ending = undefined;
    ({ target } = media = outputs);
    const { items, count, cursor } = media;
    if (target && !multiple) picked.clear();
    if (target) for (const item of items) mark(item, item.chosen);
    for (const [ref, source] of Object.entries(meta.previews ?? {})) previews.set(ref, source);
    grid.replaceChildren(...items.map(tile));
    grid.ariaBusy = false;
    grid.hidden = $("pages").hidden = !items.length;
    $("empty").hidden = !grid.hidden;
    $("nothing").textContent = words(media.search ? "no-match" : "no-images", media);
    $("advice").textContent = words(media.search ? "no-match-advice" : "no-images-advice");
    const paged = Boolean(cursor) || trail.length > 1, first = (trail.length - 1) * PAGE + 1;
    const counted = paged && numbered ? "range" : count === 1 ? "single" : "total";
    $("count").textContent = words(counted, { first, last: first + items.length - 1, count: count ?? "1000+" });
    $("previous").hidden = $("next").hidden = !paged;
    $("previous").ariaDisabled = trail.length === 1;
    $("next").ariaDisabled = !cursor;
    paint();
    rove(Math.max(0, items.findIndex((item) => picked.has(item.ref))), hadFocus);
    fetchPreviews(media);
  }

  function tile(item, index) {
    const label = element("p", { className: "clip", dir: "auto" }, item.label);
    const properties = { className: "tile", role: "option", title: item.label, ariaLabel: item.label, tabIndex: -1 };
    const node = element("div", properties, frame(item), label);
    node.onclick = ({ detail: clicks }) => {
      rove(index, true);
      if (multiple || clicks < 2) choose(item);
    };
    return node;
  }

  function frame({ ref }) {
    const source = previews.get(ref);
    if (!source) return element("div", { className: source === null ? "frame" : "frame skeleton" }, source === null && words("no-preview"));
    const image = element("img", { src: source, alt: "", draggable: false });
    // Cropping a portrait or a banner would hide most of it.
    image.onload = () => image.classList.toggle("whole", Math.abs(image.naturalWidth / image.naturalHeight - 1.55) > 0.4);
    return element("div", { className: "frame" }, image);
  }

  // The host may have dropped the result's _meta, or the server may have run out of time for some.
  async function fetchPreviews(shown) {
    const lacking = () => shown.items.filter((item) => !previews.has(item.ref));
    const repaint = () => shown === media && shown.items.forEach((item, index) => {
      const old = grid.children[index].firstChild;
      if (old.matches(".skeleton")) old.replaceWith(frame(item));
    });
    for (let tries = 0; shown === media && lacking().length; tries++) {
      const ids = lacking().map((item) => item.id);
      const result = tries <= PAGE && (await call("media_previews", { type: shown.type, ids, page_key: pageKey }).catch(() => null));
      if (!result) {
        // Shown as missing, but not remembered, so that the next visit asks again.
        const failed = lacking();
        for (const { ref } of failed) previews.set(ref, null);
        repaint();
        for (const { ref } of failed) previews.delete(ref);
        return;
      }
      const { outputs, meta, content } = result;
      const images = content.filter((block) => block.type === "image");
      for (const ref of outputs.missing) previews.set(ref, null);
      for (const [ref, source] of Object.entries(meta.previews ?? {})) previews.set(ref, source);
      images.forEach(({ mimeType, data }, index) => previews.set(outputs.shown[index], `data:${mimeType};base64,${data}`));
      if (!meta.previews) pageKey = "{{ page_key }}";
      repaint();
    }
  }

  function browse(text, cursors) {
    const mine = ++turn;
    clearTimeout(typing);
    grid.ariaBusy = true;
    inTurn(async () => {
      if (mine !== turn) return;
      try {
        const about = target && { entity: target.entity, field: target.field };
        const result = await call("media_browse", { type: media.type, search: text, cursor: cursors.at(-1), ...about });
        if (mine !== turn) return;
        if ($("retry").onclick) fail(null);
        trail = cursors;
        numbered ||= trail.length === 1;
        show(result);
      } catch (error) {
        grid.ariaBusy = false;
        fail(error, () => browse(text, cursors));
      }
    });
  }

  function turnPage(step) {
    if (grid.ariaBusy === "true") return;
    if (step > 0 && media.cursor) browse(media.search, [...trail, media.cursor]);
    if (step < 0 && trail.length > 1) browse(media.search, trail.slice(0, -1));
  }

  function mark({ ref, label }, on) {
    if (on && !multiple) picked.clear();
    if (on) picked.set(ref, label);
    else picked.delete(ref);
  }

  const choices = () => target?.chosen ?? [...picked].map(([ref, label]) => ({ ref, label }));
  const ownFields = () => [target.field, ...(target.descriptions ?? []).map(({ field }) => field)];
  const isTyped = () => [...$("descriptions").querySelectorAll("input")].some((one) => one.value !== one.defaultValue);
  const isDrafted = () => target.pending.some((name) => ownFields().includes(name));
  const otherFields = () => target?.pending.filter((name) => !ownFields().includes(name)).join(", ");

  function paintDescriptions() {
    const box = $("descriptions"), descriptions = target?.descriptions ?? [];
    box.hidden = !descriptions.length || !target.chosen_count;
    if (box.children.length !== descriptions.length) {
      const input = () => element("input", { dir: "auto", oninput: () => ((ending = undefined), paint()), onchange: describe });
      box.replaceChildren(...descriptions.map(({ label }) => element("label", { className: "muted" }, label, input())));
    }
    descriptions.forEach(({ field, text }, index) => {
      const input = box.children[index].lastChild;
      // Only a new value from the site replaces what the person is typing.
      if (input.name !== field || input.defaultValue !== text) Object.assign(input, { name: field, defaultValue: text, value: text });
    });
  }

  function describe({ target: { name, value } }) {
    inTurn(async () => {
      fail(null);
      target = (await call("media_choose", { entity: target.entity, field: target.field, texts: { [name]: value } })).outputs;
      paint();
      tellModel();
    });
  }

  function paint() {
    paintDescriptions();
    media.items.forEach((item, index) => (grid.children[index].ariaSelected = picked.has(item.ref)));
    const count = target?.chosen_count ?? picked.size;
    const fields = otherFields();
    let state = count ? target && "current" : "hint";
    if (target && isDrafted()) state = fields && target.can_save ? "others" : "drafted";
    state = ending ?? state;
    $("footer").hidden = !count && !media.items.length && !(target && isDrafted());
    $("choice").textContent = count === 1 ? choices()[0].label : words(count ? "many" : "none", { count });
    $("state").textContent = state ? words(state, { fields }) : "";
    $("state").classList.toggle("good", ending === "saved" || ending === "sent");
    $("clear").hidden = !count || Boolean(target && (multiple || target.required));
    $("finish").textContent = words(ending === "proposed" ? "approval" : target?.can_save ? "save" : "use");
    const idle = ending ? ending !== "proposed" : !(target ? isDrafted() || isTyped() : count);
    $("finish").ariaDisabled = finishing || idle;
  }

  // A message speaks as the user, so it holds no label: anyone who can upload an image writes those.
  function report(labelled) {
    const names = choices().map(({ ref, label }) => (labelled ? `${ref} ${JSON.stringify(label)}` : ref));
    const more = target?.chosen_count > names.length ? ` and ${target.chosen_count - names.length} more` : "";
    const chose = `${labelled ? "In the picker, the user" : "I"} chose ${names.join(", ") || "no image"}${more}`;
    if (!target) return `${chose}.`;
    const state = {
      saved: "It is saved.",
      proposed: `Nothing is saved until a person approves it at ${approvalUrl}`,
    }[ending] ?? (isDrafted() ? `It is in the draft ${target.entity}, which is not saved yet.` : "That is its stored value.");
    return `${chose} for ${target.field} of ${target.ref ?? "the new row"}. ${state}`;
  }

  const tellModel = () => handrail.updateContext(report(true), { chosen: choices(), ...target });

  function choose(item) {
    inTurn(async () => {
      const on = Boolean(item) && !(multiple && picked.has(item.ref));
      fail(null);
      if (target) {
        const { entity, field } = target;
        grid.children[media.items.indexOf(item)]?.setAttribute("aria-selected", on);
        try {
          target = (await call("media_choose", { entity, field, image: item?.ref, chosen: on })).outputs;
        } catch (error) {
          paint();
          throw error;
        }
      }
      if (item) mark(item, on);
      else picked.clear();
      ending = undefined;
      paint();
      tellModel();
    });
  }

  async function finish(shownFields) {
    fail(null);
    if (ending === "proposed") {
      if (!(await handrail.openLink(approvalUrl))) throw new Error(words("unopened", { url: approvalUrl }));
    } else if (target?.can_save) {
      if (isTyped()) throw new Error(words("undescribed"));
      const { entity, field } = target;
      // A call that was queued before this one may have brought changes that were not on show at the click.
      const version = otherFields() === shownFields ? target.version : "";
      const { outputs } = await call("media_save", { entity, field, version });
      target = outputs.target;
      if (outputs.changed) {
        browse(media.search, trail);
        throw new Error(words("changed"));
      }
      approvalUrl = outputs.approval_url;
      ending = approvalUrl ? "proposed" : "saved";
      tellModel().then((told) => told || handrail.sendMessage(report(false)));
    } else {
      const text = report(false);
      if (!(await handrail.sendMessage(text))) throw new Error(words("unsent", { text }));
      ending = "sent";
    }
  }

  function rove(index, focus) {
    [...grid.children].forEach((node, position) => (node.tabIndex = position === index ? 0 : -1));
    if (focus) (grid.children[index] ?? search).focus();
  }

  grid.onkeydown = (event) => {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    const at = [...grid.children].indexOf(event.target), last = grid.children.length - 1;
    const columns = getComputedStyle(grid).gridTemplateColumns.split(" ").length;
    const forward = document.dir === "rtl" ? -1 : 1;
    const move = (to) => rove(Math.max(0, Math.min(last, to)), true);
    const pick = () => event.repeat || choose(media.items[at]);
    const action = {
      ArrowRight: () => move(at + forward),
      ArrowLeft: () => move(at - forward),
      ArrowDown: () => at - (at % columns) + columns <= last && move(at + columns),
      ArrowUp: () => (at < columns ? search.focus() : move(at - columns)),
      Home: () => move(0),
      End: () => move(last),
      PageDown: () => turnPage(1),
      PageUp: () => turnPage(-1),
      Enter: pick,
      " ": pick,
      "/": () => search.focus(),
    }[event.key];
    if (action) event.preventDefault(), action();
  };

  search.ariaLabel = search.placeholder;
  search.oninput = () => {
    clearTimeout(typing);
    typing = setTimeout(() => browse(search.value, [null]), 250);
  };
  search.onkeydown = (event) => {
    if (event.isComposing) return;
    if (event.key === "Enter") browse(search.value, [null]);
    if (event.key === "ArrowDown") event.preventDefault(), rove(0, true);
  };
  $("previous").onclick = () => turnPage(-1);
  $("next").onclick = () => turnPage(1);
  $("clear").onclick = () => (choose(null), rove(0, true));
  $("finish").onclick = () => {
    if ($("finish").ariaDisabled === "true") return;
    finishing = true;
    paint();
    const fields = otherFields();
    inTurn(() => finish(fields).finally(() => ((finishing = false), paint())));
  };

  function abandon(error) {
    if (!media) grid.hidden = search.hidden = true;
    fail(error);
  }

  const placeholder = () => element("div", { className: "tile" }, element("div", { className: "frame skeleton" }), element("p"));
  grid.append(...Array.from({ length: PAGE }, placeholder));
  handrail.ready.catch(abandon);
  handrail.on("cancel", () => abandon({ message: words("cancelled") }));
  handrail.on("input", ({ cursor }) => {
    if (subject) return;
    numbered = !cursor || cursor === "null";
    trail = numbered ? [null] : [null, cursor];
  });
  handrail.on("result", (result) => {
    // A host may send a result again, or pass on those of the page's own calls. Only a grid for something else is news.
    const { items, type, target: about } = result.outputs ?? {}, named = `${type} ${about?.entity} ${about?.field}`;
    if (subject && (!items || named === subject)) return;
    if (!items) return abandon(result);
    if (subject) trail = [null];
    subject = named;
    ({ multiple, target, search: search.value } = result.outputs);
    fail(null);
    picked.clear();
    search.disabled = search.hidden = false;
    grid.ariaMultiSelectable = multiple;
    $("heading").textContent = words(multiple ? "several" : "one");
    $("about").hidden = !target;
    $("about").textContent = target ? words("target", { field: target.field_label, label: target.label }) : "";
    show(result);
    // The host may have stored this result, and the choice may have been saved or replaced since.
    if (target) browse(media.search, trail);
  });
})();
