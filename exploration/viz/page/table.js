// The table of episodes: sorting it by a column, and choosing an episode by mouse, keyboard or address.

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

// Makes one member of a group the only one that the Tab key stops at.
function setTabStop(members, stop) {
  for (const member of members) member.tabIndex = member === stop ? 0 : -1;
}

// Lets two arrow keys, Home and End move the focus within a group. The Tab key then passes the group in one press.
function moveFocusByKeys(container, getMembers, backKey, forwardKey) {
  setTabStop(getMembers(), getMembers()[0]);
  container.addEventListener("keydown", (event) => {
    const members = getMembers();
    const index = members.indexOf(event.target);
    const newIndex = { [backKey]: index - 1, [forwardKey]: index + 1, Home: 0, End: members.length - 1 }[event.key];
    if (newIndex === undefined || event.altKey || event.metaKey) return;
    event.preventDefault();
    const member = members[clamp(newIndex, 0, members.length - 1)];
    setTabStop(members, member);
    member.focus();
  });
}

function chosenRow() {
  return episodeTableBody.querySelector("[aria-current]");
}

async function showRow(shownRow, address) {
  for (const row of episodeTableBody.rows) row.ariaCurrent = row === shownRow ? "true" : null;
  setTabStop(episodeTableBody.rows, shownRow);
  await openEpisode(shownRow.dataset.episode, address);
}

async function chooseRow(row) {
  pushAddress({ episode: accounts[row.dataset.episode].name });
  await showRow(row);
  element("episode").scrollIntoView({ block: "nearest" });
}

// Shows the episode that the address names, or else the first in the table.
async function followAddress() {
  forgetWaitingAddress();
  const address = readAddress();
  const rows = [...episodeTableBody.rows];
  const namedRow = rows.find((row) => accounts[row.dataset.episode].name === address.episode);
  await showRow(namedRow ?? rows[0], namedRow && address);
  if (namedRow) {
    element("episode").scrollIntoView();
  } else if (address.episode !== null) {
    element("notice").prepend(`This report has no episode ${address.episode}, so it shows the first. `);
    element("episode").scrollIntoView();
  }
}

for (const heading of episodeTable.tHead.rows[0].cells) {
  heading.onclick = () => sortBy(heading);
}
for (const row of episodeTableBody.rows) {
  row.onclick = () => chooseRow(row);
  row.onkeydown = async (event) => {
    if (event.key !== "Enter" && event.key !== " ") return;
    event.preventDefault();
    await chooseRow(row);
    element("play").focus({ preventScroll: true });
  };
}
moveFocusByKeys(episodeTable.tHead, () => [...episodeTable.tHead.querySelectorAll("button")], "ArrowLeft", "ArrowRight");
moveFocusByKeys(episodeTableBody, () => [...episodeTableBody.rows], "ArrowUp", "ArrowDown");
// After the last episode comes the first again.
element("next-episode").onclick = () => chooseRow(chosenRow().nextElementSibling ?? episodeTableBody.firstElementChild);
element("previous-episode").onclick = () => {
  chooseRow(chosenRow().previousElementSibling ?? episodeTableBody.lastElementChild);
};
element("episode").onkeydown = (event) => {
  if (event.key === "Escape") chosenRow().focus();
};
element("skip").onclick = () => {
  chosenRow().focus();
  element("episodes-heading").scrollIntoView();
};
window.onhashchange = followAddress;
followAddress();
