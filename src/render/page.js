// Narrows the problems to those that hold every word of the filter. A * or / also ends a word.
const filter = document.getElementById("filter");
const problems = [...document.querySelectorAll(".problem")];
const texts = problems.map((problem) => `${problem.textContent} ${problem.dataset.namespaces}`.toLowerCase());

function narrow() {
  const words = filter.value.toLowerCase().split(/[\s*/]+/);
  problems.forEach((problem, i) => {
    problem.hidden = !words.every((word) => texts[i].includes(word));
  });
  const shown = problems.filter((problem) => !problem.hidden).length;
  document.getElementById("shown").textContent = filter.value ? `${shown} of ${problems.length}` : "";
}

filter.addEventListener("input", narrow);
for (const bar of document.querySelectorAll(".bar")) {
  bar.addEventListener("click", () => {
    filter.value = filter.value === bar.value ? "" : bar.value;
    narrow();
    filter.scrollIntoView({ block: "nearest" });
  });
}
