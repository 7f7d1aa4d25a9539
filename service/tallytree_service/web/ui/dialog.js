// Modal questions.

import { h } from "../lib/dom.js";

/** Resolves to the form's data once `action` is pressed, or to null if the dialog is dismissed. */
export function ask(title, body, action, { danger = false, required = false } = {}) {
  return new Promise((resolve) => {
    const submit = (event) => {
      event.preventDefault();
      resolve(new FormData(event.target));
      dialog.close();
    };
    const buttons = h(
      "div.row.end",
      !required && h("button", { type: "button", onclick: () => dialog.close() }, "Cancel"),
      h(danger ? "button.danger" : "button.primary", action),
    );
    const onclose = () => {
      dialog.remove();
      resolve(null);
    };
    const form = h("form.stack", { onsubmit: submit }, h("h2", title), body, buttons);
    const dialog = h("dialog", { "aria-label": title, onclose }, form);
    document.body.append(dialog);
    dialog.showModal();
  });
}

export const confirmDelete = (title, text) => ask(title, h("p.muted", text), "Delete", { danger: true });
