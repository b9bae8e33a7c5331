// The page's side of MCP Apps: JSON-RPC with the host, over postMessage.
window.handrail = (() => {
  "use strict";
  const root = document.documentElement;
  const waiting = new Map();
  const listeners = { input: [], result: [], cancel: [], context: [] };
  const latest = {};
  const host = { capabilities: {}, context: {} };
  let lastId = 0;

  // A sandboxed page cannot know its host's origin, so it trusts its parent window and no other.
  const post = (message) => parent.postMessage({ jsonrpc: "2.0", ...message }, "*");
  const notify = (method, params) => post({ method, params });
  const ask = (method, params) =>
    new Promise((resolve, reject) => {
      waiting.set(++lastId, { resolve, reject });
      post({ id: lastId, method, params });
    });

  function emit(event, value) {
    latest[event] = value;
    for (const listener of listeners[event]) listener(value);
  }

  function parsed(text) {
    try {
      return JSON.parse(text);
    } catch {
      return undefined;
    }
  }

  // Handrail's last text block is JSON: the outputs again, or a failure's details.
  function outcome({ content, structuredContent, isError, _meta: meta }) {
    content ??= [];
    meta ??= {};
    const texts = content.filter((block) => block.type === "text").map((block) => block.text);
    const data = parsed(texts.at(-1));
    const message = texts.length > 1 || data === undefined ? (texts[0] ?? "") : "";
    if (isError) return { ok: false, message, meta, content, category: data?.category, errors: data?.errors ?? [] };
    return { ok: true, message, meta, content, outputs: structuredContent ?? data };
  }

  const fonts = document.head.appendChild(document.createElement("style"));

  function adopt(changes = {}) {
    const before = host.context.styles?.variables ?? {};
    const { theme, styles, safeAreaInsets: insets } = Object.assign(host.context, changes);
    if (theme) root.dataset.theme = root.style.colorScheme = theme;
    for (const name in before) root.style.removeProperty(name);
    for (const [name, value] of Object.entries(styles?.variables ?? {})) root.style.setProperty(name, value ?? "");
    fonts.textContent = styles?.css?.fonts ?? "";
    if (insets) root.style.padding = [insets.top, insets.right, insets.bottom, insets.left].join("px ") + "px";
    emit("context", host.context);
  }

  const notifications = new Map([
    ["ui/notifications/tool-input", (params) => emit("input", params.arguments ?? {})],
    ["ui/notifications/tool-result", (params) => emit("result", outcome(params))],
    ["ui/notifications/tool-cancelled", (params) => emit("cancel", params.reason ?? "")],
    ["ui/notifications/host-context-changed", adopt],
  ]);

  addEventListener("message", ({ source, data }) => {
    if (source !== parent || parent === window || data?.jsonrpc !== "2.0") return;
    const { id, method, params, result, error } = data;
    if (!method) {
      if (error) waiting.get(id)?.reject(Object.assign(new Error(error.message), { code: error.code }));
      else waiting.get(id)?.resolve(result);
      waiting.delete(id);
    } else if (id === undefined) notifications.get(method)?.(params ?? {});
    else if (method === "ping" || method === "ui/resource-teardown") post({ id, result: {} });
    else post({ id, error: { code: -32601, message: `This page has no method ${method}.` } });
  });

  function followHeight() {
    let told;
    new ResizeObserver(() => {
      const height = Math.ceil(root.getBoundingClientRect().height);
      if (height !== told) notify("ui/notifications/size-changed", { height: (told = height) });
    }).observe(root, { box: "border-box" });
  }

  const ready = new Promise((resolve) => {
    if (document.readyState === "loading") addEventListener("DOMContentLoaded", resolve);
    else resolve();
  }).then(async () => {
    const appInfo = { name: document.title || "Handrail App", version: "1" };
    const answer = await ask("ui/initialize", { appInfo, appCapabilities: {}, protocolVersion: "2026-01-26" });
    host.capabilities = answer.hostCapabilities ?? {};
    notify("ui/notifications/initialized", {});
    followHeight();
    adopt(answer.hostContext);
  });

  async function request(method, params) {
    await ready;
    return ask(method, params);
  }

  const granted = (method, params) => request(method, params).then((answer) => !answer?.isError, () => false);
  const blocks = (text) => [{ type: "text", text }];

  // The page's <template id="words"> holds its translated texts, each with {placeholders}.
  function words(key, values = {}) {
    const text = document.getElementById("words")?.content.getElementById(key)?.textContent ?? key;
    return text.replace(/\{(\w+)\}/g, (_, name) => values[name]);
  }

  return {
    ready,
    host,
    request,
    on(event, listener) {
      if (!listeners[event]) throw new Error(`There is no event ${event}. Use ${Object.keys(listeners).join(", ")}.`);
      listeners[event].push(listener);
      if (event in latest) listener(latest[event]);
    },
    async call(name, args = {}) {
      const result = outcome(await request("tools/call", { name, arguments: args }));
      if (!result.ok) throw Object.assign(new Error(), result);
      return result;
    },
    sendMessage: (text) => granted("ui/message", { role: "user", content: blocks(text) }),
    updateContext: (text, data) =>
      granted("ui/update-model-context", { content: blocks(text), ...(data && { structuredContent: data }) }),
    openLink: (url) => granted("ui/open-link", { url }),
    // Children that are not nodes become text, never markup.
    element(tag, properties = {}, ...children) {
      const node = Object.assign(document.createElement(tag), properties);
      node.append(...children.flat().filter((child) => child != null && child !== false));
      return node;
    },
    words,
    // A failure's own message is written for a model. This is the part that a person needs.
    explain({ message, errors = [] }) {
      const plain = (value) => {
        if (Array.isArray(value)) return value.map(plain).join(", ");
        return value?.label ?? (value instanceof Object ? JSON.stringify(value) : (value ?? ""));
      };
      const line = ({ path, message, theirs }) =>
        theirs === undefined ? [path, message].filter(Boolean).join(": ") : words("conflict", { field: path, theirs: plain(theirs) });
      return errors.map(line).join("\n") || message || words("failed");
    },
  };
})();
