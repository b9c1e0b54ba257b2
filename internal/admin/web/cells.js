// Pieces that several cards share.

import { element } from "./dom.js";
import { tableName } from "./format.js";

export const shapeCell = ({ table, key }) =>
  element("td", { class: "name" }, tableName(table), element("small", {}, element("code", {}, key)));

export const clientCell = ({ client, request_id: requestID }) =>
  element("td", { class: "name plain" }, client, element("small", {}, requestID ?? ""));

/** An entry of a list of facts: its name, its value, and any notes. */
export const fact = (name, ...values) =>
  element("div", {}, element("dt", {}, name), ...values.map((value) => element("dd", {}, value)));
