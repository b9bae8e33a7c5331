"use strict";

document.addEventListener("DOMContentLoaded", () => {
  // The next proposal may have loaded between the two clicks of a double click, with its button in the same place.
  for (const button of document.querySelectorAll("[data-single-click]")) {
    button.addEventListener("click", (event) => event.detail > 1 && event.preventDefault());
  }

  for (const all of document.querySelectorAll("[data-select-all]")) {
    all.closest("label").hidden = false;
    all.addEventListener("change", () => {
      for (const box of all.form.querySelectorAll("[name=proposal]")) box.checked = all.checked;
    });
  }
});
