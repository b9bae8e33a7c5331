"use strict";

document.addEventListener("DOMContentLoaded", () => {
  // The next proposal may have loaded between the two clicks of a double click, with its button in the same place.
  for (const button of document.querySelectorAll("[data-single-click]")) {
    button.addEventListener("click", (event) => event.detail > 1 && event.preventDefault());
  }

  for (const all of document.querySelectorAll("[data-select-all]")) {
    all.closest("label").hidden = false;
    // Enter on a box would press the form's first button, which is Approve.
    all.form.addEventListener("keydown", (event) => event.key === "Enter" && event.target.type === "checkbox" && event.preventDefault());
    all.addEventListener("change", () => {
      for (const box of all.form.querySelectorAll("tbody [type=checkbox]")) box.checked = all.checked;
    });
  }
});
