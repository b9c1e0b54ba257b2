// What shared requests and the cache have spared the upstream.

import { fact } from "./cells.js";
import { byId, setRows, setTexts } from "./dom.js";
import { bytes, count, number } from "./format.js";

export function showSharing({ sharing, shared_polls: followers }) {
  setTexts({ "sharing-note": sharing ? "since the gate started" : "off", "sharing-apart": apartText(sharing?.apart) });
  if (!sharing) return setRows(byId("sharing"), []);

  const saved = sharing.shared + sharing.hits;
  setRows(byId("sharing"), [
    fact("Requests saved", number(saved), `${Math.floor((100 * saved) / Math.max(1, saved + sharing.misses))}% of polls and downloads`),
    fact("Bytes saved", bytes(sharing.saved_bytes), "not sent by the upstream"),
    fact("Shared", number(sharing.shared), `${number(followers)} waiting now`),
    sharing.cache_size > 0 ?
      fact("Cache hits", number(sharing.hits), `${bytes(sharing.bytes)} of ${bytes(sharing.cache_size)} used`) :
      fact("Cache", "Off"),
  ]);
}

const apartText = (apart) => (apart ? `The header ${apart.header} keeps ${count(apart.polls, "poll")} apart.` : "");
