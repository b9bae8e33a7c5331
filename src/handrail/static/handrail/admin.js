"use strict";

document.addEventListener("DOMContentLoaded", () => {
  // A reload would otherwise send the form again: one more call, or one more token.
  if (document.querySelector("[data-once]")) history.replaceState(null, "", location.href);

  // Browsers offer the clipboard only over HTTPS and on localhost.
  for (const button of navigator.clipboard ? document.querySelectorAll("[data-copy]") : []) {
    button.hidden = false;
    button.addEventListener("click", async () => {
      await navigator.clipboard.writeText(document.getElementById(button.dataset.copy).textContent);
      button.value = button.dataset.copied;
    });
  }
});
