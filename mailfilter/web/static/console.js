// Conveniences only: every page works without this file.
"use strict";

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.closest("input, textarea, select")) return;
  if (event.key === "/") {
    const search = document.getElementById("search");
    const elsewhere = document.querySelector("[data-search]")?.dataset.search;
    event.preventDefault();
    if (search) search.focus();
    else if (elsewhere) location.assign(elsewhere);
  } else if (event.key === "u") {
    document.querySelector("[data-undo]")?.click();
  } else if (event.key === "j" || event.key === "k") {
    const rows = [...document.querySelectorAll("[data-row]")];
    const at = rows.indexOf(event.target.closest("[data-row]"));
    rows[event.key === "j" ? at + 1 : at - 1]?.querySelector("a").focus();
  }
});

// The second half of a double click could land on the next message in the queue.
document.addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest("button")) event.preventDefault();
});

for (const input of document.querySelectorAll("input[data-limit]")) {
  input.addEventListener("change", () => {
    const isTooLarge = input.files[0]?.size > Number(input.dataset.limit);
    input.setCustomValidity(isTooLarge ? "This file is too large." : "");
    input.reportValidity();
  });
}

const job = document.querySelector("[data-poll]");
if (job) {
  const timer = setInterval(async () => {
    const answer = await fetch(job.dataset.poll, { redirect: "manual" });
    const state = answer.ok ? await answer.json() : { running: false };
    if (state.running) {
      job.textContent = state.output;
    } else {
      clearInterval(timer);
      location.reload();
    }
  }, 1000);
}
