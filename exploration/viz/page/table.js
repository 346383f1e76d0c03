// The table of episodes: sorting it, and choosing one to play.
const episodeTable = element("episodes");
const episodeRows = episodeTable.tBodies[0];

function sortBy(heading) {
  const direction = heading.ariaSort === "ascending" ? -1 : 1;
  const compare = (first, second) => {
    const [a, b] = [first, second].map((row) => row.cells[heading.cellIndex]);
    if (!("value" in a.dataset)) return a.textContent.localeCompare(b.textContent, "en", { numeric: true });
    return Number(a.dataset.value) - Number(b.dataset.value) || 0;
  };
  for (const row of [...episodeRows.rows].sort((a, b) => direction * compare(a, b))) episodeRows.append(row);
  for (const other of heading.parentNode.cells) other.ariaSort = null;
  heading.ariaSort = direction > 0 ? "ascending" : "descending";
}

async function choose(row) {
  for (const other of episodeRows.rows) other.classList.toggle("chosen", other === row);
  await openEpisode(row.dataset.episode, row.cells[0].textContent);
}

for (const heading of episodeTable.tHead.rows[0].cells) heading.onclick = () => sortBy(heading);
for (const row of episodeRows.rows) {
  row.onclick = () => choose(row).then(() => element("playing").scrollIntoView({ block: "nearest" }));
  row.onkeydown = (event) => { if (event.key === "Enter") row.click(); };
}
choose(episodeRows.rows[0]);
