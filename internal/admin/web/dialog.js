// Asking before a change, and telling how it went.

import { byId, element, setTexts } from "./dom.js";
import { refreshSoon } from "./pace.js";

const TOAST_MS = 4000;

let toastTimer;

byId("dialog-cancel").onclick = () => byId("dialog").close();

/**
 * Opens the dialog. On confirmation it awaits run with the fields that were
 * edited, and stays open with the error if that fails. Sending only those
 * keeps another operator's change to the rest. A field has a label and a hint,
 * and may be wide or optional.
 */
export function ask({ title, text, confirm, done, fields = {}, values = {}, run }) {
  setTexts({ "dialog-title": title, "dialog-text": text, "dialog-confirm": confirm, "dialog-error": "" });
  byId("dialog-fields").replaceChildren(...Object.entries(fields).map(([name, field]) => labelled(name, field, values[name] ?? "")));

  let running = false; // a disabled button would lose the focus
  byId("dialog-form").onsubmit = async (event) => {
    event.preventDefault();
    if (running) return;
    running = true;
    const edited = inputs()
      .filter((input) => input.value !== input.defaultValue)
      .map((input) => [input.name, input.type === "number" ? input.valueAsNumber : input.value]);
    try {
      if (edited.length > 0 || Object.keys(fields).length === 0) {
        await run(Object.fromEntries(edited));
        toast(done);
      }
      byId("dialog").close();
    } catch (error) {
      showError(error.message, fields);
    } finally {
      running = false;
    }
  };

  // The row that opened the dialog may be gone by the time it closes.
  const opener = document.activeElement;
  const list = opener.closest(".list");
  byId("dialog").onclose = () => opener.isConnected || list?.focus();
  byId("dialog").showModal();
}

/** Makes a change that needs no confirmation. */
export function act(done, request) {
  request.then(() => toast(done), fail);
}

export function fail(error) {
  toast(`That failed: ${error.message}`);
}

const inputs = () => [...byId("dialog-fields").querySelectorAll("input")];

function labelled(name, { label, hint, wide, optional }, value) {
  const input = element("input", { name, value, type: typeof value === "number" ? "number" : "text", autocomplete: "off", spellcheck: "false" });
  input.required = !optional;
  return element("label", { class: wide ? "full" : "" }, label, input, element("small", {}, hint));
}

/** Each line of the API's message begins with a field's name, which becomes its label. */
function showError(message, fields) {
  const named = new Set();
  const text = message.replace(/^\w+|\b[a-z]+(?:_[a-z]+)+\b/gm, (name) => {
    if (!Object.hasOwn(fields, name)) return name;
    named.add(name);
    return `“${fields[name].label}”`;
  });
  setTexts({ "dialog-error": text });
  const wrong = inputs().filter((input, _, all) => named.has(input.name) || all.length === 1);
  for (const input of inputs()) {
    input.ariaInvalid = wrong.includes(input);
    input.setAttribute("aria-describedby", wrong.includes(input) ? "dialog-error" : "");
  }
  wrong[0]?.focus();
}

function toast(text) {
  setTexts({ toast: text });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => setTexts({ toast: "" }), TOAST_MS);
  refreshSoon();
}
