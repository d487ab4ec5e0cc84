// Text from runs and suites only ever goes into a page as text nodes.
const token = new URLSearchParams(location.search).get("token");
const $ = (id) => document.getElementById(id);

async function api(path, body) {
  const post = body && { method: "POST", body: JSON.stringify(body) };
  const response = await fetch(`/api/${path}`, { ...post, headers: { "X-Token": token, "Content-Type": "application/json" } });
  if (!response.ok) throw Object.assign(new Error(await response.text()), { status: response.status });
  return response.json();
}

// For as long as the tab lives, so that a reload forgets nothing.
const recall = (key, otherwise) => JSON.parse(sessionStorage.getItem(key)) ?? otherwise;
const remember = (key, value) => sessionStorage.setItem(key, JSON.stringify(value));

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}
