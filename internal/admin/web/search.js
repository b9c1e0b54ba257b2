// The search over permits, failures and quarantines. A client's URL stands for
// its key. It may hold credentials, so it is only ever sent in a body, and the
// key takes its place in the field.

import { api, linkTo } from "./api.js";
import { byId, setTexts } from "./dom.js";
import { refreshSoon } from "./pace.js";

const isURL = (text) => /\?|:\/\//.test(text);

export function searched() {
  const text = byId("search").value.trim();
  return isURL(text) ? "" : text;
}

byId("search").oninput = (event) => {
  setTexts({ explanation: isURL(event.target.value) ? "Press Enter to look up this URL." : "" });
  refreshSoon();
};

byId("search-form").onsubmit = async (event) => {
  event.preventDefault();
  const url = byId("search").value;
  if (!isURL(url)) return;
  try {
    const { summary, key, upstream } = await api("POST", "explain", { query: { upstream: "" }, body: { url } });
    byId("search").value = key ?? "";
    setTexts({ explanation: key ? `That URL has the key ${key}. ${summary}` : summary });
    if (upstream) location.hash = linkTo(upstream);
    refreshSoon();
  } catch (error) {
    setTexts({ explanation: `That failed: ${error.message}` });
  }
};
