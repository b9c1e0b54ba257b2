// The links to each shard, when the gate stands before several.

import { linkTo, shard } from "./api.js";
import { byId, element, setRows } from "./dom.js";
import { number } from "./format.js";

export function showShards({ name, upstreams = [] }) {
  // With none chosen the gate picks the one in most trouble. The page stays with
  // it, so that no button changes its meaning under the pointer.
  if (name && !shard()) history.replaceState(null, "", linkTo(name));

  setRows(byId("shards"), upstreams.map(({ name: other, summary, waiting }) => element("li", { "data-key": other },
    element("a", { href: linkTo(other), class: "dot", "data-tone": summary.level, "aria-current": other === name }, other),
    element("small", { title: summary.headline }, summary.code.replaceAll("_", " ") + (waiting > 0 ? `, ${number(waiting)} waiting` : "")))));
}
