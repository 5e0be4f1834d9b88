// The filters. They start from the address, as in `report.html?status=fail`, so that a view can be linked to.
const form = document.getElementById("filters");
const rows = [...document.querySelectorAll("#matrix tbody")];

function filter() {
  const { search, status, checker } = Object.fromEntries(new FormData(form));
  const words = search.toLowerCase().split(/\s+/);
  for (const row of rows) {
    row.hidden =
      !words.every((word) => row.dataset.words.toLowerCase().includes(word)) ||
      (status !== "" && row.dataset.status !== status) ||
      (checker !== "" && !row.dataset.checkers.split(" ").includes(checker));
  }
  for (const card of document.querySelectorAll("article")) {
    card.hidden =
      (checker !== "" && card.dataset.checker !== checker) ||
      card.dataset.tests.split(" ").every((test) => document.getElementById(`test-${test}`)?.hidden);
  }
  form.querySelector("output").textContent = `${rows.filter((row) => !row.hidden).length} of ${rows.length} shown`;
}

for (const [name, value] of new URLSearchParams(location.search)) {
  const field = form.elements.namedItem(name);
  if (field?.tagName === "INPUT" || [...(field?.options ?? [])].some((option) => option.value === value)) field.value = value;
}
form.addEventListener("input", filter);
form.addEventListener("submit", (event) => event.preventDefault());
filter();
