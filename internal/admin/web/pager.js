// One page of a list that the gate holds, and the buttons to turn it.

import { get } from "./api.js";
import { byId, element } from "./dom.js";
import { number } from "./format.js";
import { refreshSoon } from "./pace.js";

export class Pager {
  #offset = 0;
  #total = 0;
  #filter;

  /** path is the list's in the API. The buttons go into the element `${path}-pager`. */
  constructor(path, rows) {
    Object.assign(this, { path, rows });
    const button = (label, step) => element("button", { class: "quiet", onclick: () => this.#turn(step) }, label);
    this.range = element("span");
    this.previous = button("Previous", -rows);
    this.next = button("Next", rows);
    this.node = byId(`${path}-pager`);
    this.node.append(this.range, this.previous, this.next);
  }

  /** Resolves to the API's answer. A new filter starts at the first page. */
  async load(filter) {
    if (JSON.stringify(filter) !== this.#filter) [this.#filter, this.#offset] = [JSON.stringify(filter), 0];
    const offset = this.#offset;
    const answer = await get(this.path, { ...filter, offset, limit: this.rows });
    this.#total = answer.total;
    if (offset > 0 && offset >= answer.total) { // the list has shrunk
      this.#offset = Math.max(0, Math.ceil(answer.total / this.rows) - 1) * this.rows;
      return this.load(filter);
    }
    this.node.hidden = answer.total <= this.rows && !this.node.contains(document.activeElement);
    this.range.textContent = `${number(Math.min(offset + 1, answer.total))}–${number(Math.min(offset + this.rows, answer.total))} of ${number(answer.total)}`;
    this.previous.ariaDisabled = offset === 0; // not disabled, which would lose the focus
    this.next.ariaDisabled = offset + this.rows >= answer.total;
    return answer;
  }

  #turn(step) {
    if (this.#offset + step < 0 || this.#offset + step >= this.#total) return;
    this.#offset += step;
    refreshSoon();
  }
}
