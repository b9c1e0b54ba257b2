// The latest requests that failed, to trace a complaint to its cause.

import { clientCell, shapeCell } from "./cells.js";
import { byId, element, setRows, setTexts } from "./dom.js";
import { clock } from "./format.js";
import { Pager } from "./pager.js";
import { searched } from "./search.js";

const pager = new Pager("failures", 5);

export async function refreshFailures() {
  const search = searched();
  const { failures } = await pager.load({ search });
  setTexts({ "failures-empty": search ? `No recent failure matches “${search}”.` : "No request has failed." });
  setRows(byId("failures"), failures.map((failure) => element("tr", {},
    shapeCell(failure),
    clientCell(failure),
    element("td", { class: "dot", "data-tone": failure.answer.startsWith("4") ? "warning" : "critical" }, failure.answer),
    element("td", { class: "number" }, clock(failure.time)))));
}
