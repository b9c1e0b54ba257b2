// Asking before a change, and telling how it went.

import { byId, element, setTexts } from "./dom.js";

const TOAST_MS = 4000;

let toastTimer;

byId("dialog-cancel").onclick = () => byId("dialog").close();

/**
 * Opens the dialog. On confirmation it awaits run with the fields that were
 * edited, and stays open with the error if that fails. Sending only those
 * keeps another operator's change to the rest.
 */
export function ask({ title, text, confirm, done, fields = {}, values = {}, run }) {
  setTexts({ "dialog-title": title, "dialog-text": text, "dialog-confirm": confirm, "dialog-error": "" });
  byId("dialog-fields").replaceChildren(...Object.entries(fields).map(([name, [label, hint]]) => {
    const type = typeof values[name] === "number" ? "number" : "text";
    return element("label", {}, label, element("input", { name, type, value: values[name], required: "" }), element("small", {}, hint));
  }));

  byId("dialog-form").onsubmit = async (event) => {
    event.preventDefault();
    const edited = [...byId("dialog-fields").querySelectorAll("input")]
      .filter((input) => input.value !== input.defaultValue)
      .map((input) => [input.name, input.type === "number" ? input.valueAsNumber : input.value]);
    byId("dialog-confirm").disabled = true;
    try {
      if (edited.length > 0 || Object.keys(fields).length === 0) {
        await run(Object.fromEntries(edited));
        toast(done);
      }
      byId("dialog").close();
    } catch (error) {
      setTexts({ "dialog-error": error.message });
    } finally {
      byId("dialog-confirm").disabled = false;
    }
  };
  byId("dialog").showModal();
}

/** Makes a change that needs no confirmation. */
export function act(done, request) {
  request.then(() => toast(done), (error) => toast(`That failed: ${error.message}`));
}

function toast(text) {
  setTexts({ toast: text });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => setTexts({ toast: "" }), TOAST_MS);
}
