// The table of episodes: sorting it by a column, and choosing an episode to play.

const episodeTable = element("episodes");
const episodeTableBody = episodeTable.tBodies[0];

// Compares two cells by their `data-value`, or by their text if they have none.
function compareCells(first, second) {
  if (!("value" in first.dataset)) {
    return first.textContent.localeCompare(second.textContent, "en", { numeric: true });
  }
  const difference = Number(first.dataset.value) - Number(second.dataset.value);
  // "Never" has the value Infinity, and the difference of two of those is NaN.
  return Number.isNaN(difference) ? 0 : difference;
}

// Sorts by a heading's column in ascending order, or in descending order if it is ascending already.
function sortBy(heading) {
  const ascending = heading.ariaSort !== "ascending";
  const direction = ascending ? 1 : -1;
  const column = heading.cellIndex;
  const rows = [...episodeTableBody.rows];
  rows.sort((first, second) => direction * compareCells(first.cells[column], second.cells[column]));
  for (const row of rows) episodeTableBody.append(row);
  for (const otherHeading of heading.parentNode.cells) otherHeading.ariaSort = null;
  heading.ariaSort = ascending ? "ascending" : "descending";
}

async function chooseRow(chosenRow) {
  for (const row of episodeTableBody.rows) row.classList.toggle("chosen", row === chosenRow);
  const name = chosenRow.cells[0].textContent;
  await openEpisode(chosenRow.dataset.episode, name);
}

for (const heading of episodeTable.tHead.rows[0].cells) {
  heading.onclick = () => sortBy(heading);
}
for (const row of episodeTableBody.rows) {
  row.onclick = async () => {
    await chooseRow(row);
    element("playing").scrollIntoView({ block: "nearest" });
  };
  row.onkeydown = (event) => {
    if (event.key === "Enter") row.click();
  };
}
chooseRow(episodeTableBody.rows[0]);
