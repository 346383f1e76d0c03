// The live page. Each event from streaming.py holds the whole state, so a viewer may join late or skip some.
"use strict";

const statusLine = document.getElementById("status");
const budget = document.getElementById("budget");
const events = new EventSource("events");

function showStatus(text, isFailure) {
  // A screen reader would read the line out again whenever it is set.
  if (statusLine.textContent !== text) statusLine.textContent = text;
  statusLine.classList.toggle("flag", isFailure);
}

function appendRow(section, cellTag, texts) {
  const row = section.insertRow();
  for (const text of texts) row.appendChild(document.createElement(cellTag)).textContent = text;
}

// Each result has the text of its cells, by their headings. Results are only ever added.
function showResults(results) {
  const table = document.getElementById("finished");
  if (results.length === 0) return;
  if (table.hidden) appendRow(table.tHead, "th", Object.keys(results[0]));
  table.hidden = false;
  const [body] = table.tBodies;
  for (const result of results.slice(body.rows.length)) appendRow(body, "td", Object.values(result));
}

events.onmessage = (event) => {
  const state = JSON.parse(event.data);
  showStatus(state.status, state.has_failed);
  document.getElementById("position").textContent = state.position;
  // Without a value, the bar shows that something is going on.
  if (state.budget_used !== null) budget.value = state.budget_used;
  budget.hidden = state.is_over;
  if (state.jpeg) {
    const frame = document.getElementById("frame");
    frame.src = `data:image/jpeg;base64,${state.jpeg}`;
    frame.hidden = false;
  }
  showResults(state.results);
  if (state.is_over) events.close();
};

// The browser keeps trying to connect, so the page goes on if a tunnel comes back.
events.onerror = () => {
  showStatus("The connection is lost: explore play was killed, or the tunnel to it closed.", true);
  budget.hidden = true;
};
