// A host made of the official client and the official AppBridge. It keeps what a page tells it, for the tests to read.
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import {
  AppBridge,
  PostMessageTransport,
  RESOURCE_MIME_TYPE,
  getToolUiResourceUri,
} from "@modelcontextprotocol/ext-apps/app-bridge";

const POLICY = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:";
const INFO = { name: "test-host", version: "1" };
const withoutMeta = ({ _meta, ...rest }) => rest;

const host = (window.host = { calls: [], contexts: [], messages: [], links: [], down: false, gate: null });

host.open = async ({ token, tool, args, theme, drops, lacks, withhold }) => {
  const extensions = { "io.modelcontextprotocol/ui": { mimeTypes: [RESOURCE_MIME_TYPE] } };
  const client = new Client(INFO, { capabilities: { extensions } });
  const requestInit = { headers: { Authorization: `Bearer ${token}` } };
  await client.connect(new StreamableHTTPClientTransport(new URL("/mcp", location), { requestInit }));
  const definition = (await client.listTools()).tools.find(({ name }) => name === tool);
  const [resource] = (await client.readResource({ uri: getToolUiResourceUri(definition) })).contents;
  if (resource.mimeType !== RESOURCE_MIME_TYPE) throw new Error(`This is no App: ${resource.mimeType}`);

  const abilities = { serverTools: {}, openLinks: {}, message: { text: {} }, updateModelContext: { text: {} } };
  for (const name of lacks) delete abilities[name];
  const bridge = (host.bridge = new AppBridge(null, INFO, abilities, { hostContext: { theme } }));
  const keep = (list) => async (params) => (list.push(params), {});
  if (abilities.message) bridge.onmessage = keep(host.messages);
  if (abilities.updateModelContext) bridge.onupdatemodelcontext = keep(host.contexts);
  if (abilities.openLinks) bridge.onopenlink = keep(host.links);
  bridge.oncalltool = async (params) => {
    host.calls.push(params);
    await host.gate;
    if (host.down) throw new Error("The server cannot be reached.");
    const result = await client.callTool(params);
    return drops === "always" ? withoutMeta(result) : result;
  };

  const frame = document.querySelector("iframe");
  bridge.onsizechange = ({ height }) => (frame.style.height = `${height}px`);
  const initialized = new Promise((resolve) => (bridge.oninitialized = resolve));
  await bridge.connect(new PostMessageTransport(frame.contentWindow, frame.contentWindow));
  frame.srcdoc = resource.text.replace("<head>", `<head><meta http-equiv="Content-Security-Policy" content="${POLICY}">`);
  await initialized;

  await bridge.sendToolInput({ arguments: args });
  const result = await client.callTool({ name: tool, arguments: args });
  host.deliver = () => bridge.sendToolResult(drops ? withoutMeta(result) : result);
  if (!withhold) await host.deliver();
  return result;
};
