// Keeps the page itself for offline use; build.mjs puts SHELL before this line. Model and feed live in IndexedDB.
self.addEventListener("install", (event) => {
  event.waitUntil(caches.open(SHELL.name).then((cache) => cache.addAll(SHELL.files)));
});

self.addEventListener("activate", (event) => {
  const isOld = (name) => name.startsWith("ucww-edge-") && name !== SHELL.name;
  event.waitUntil(caches.keys().then((names) => Promise.all(names.filter(isOld).map((name) => caches.delete(name)))));
});

self.addEventListener("fetch", (event) => {
  const name =
    new URL(event.request.url).pathname.slice(new URL(self.registration.scope).pathname.length) || "index.html";
  if (SHELL.files.includes(name)) {
    // A copy, because many hosts redirect index.html, and a browser refuses to navigate to a redirected response.
    const answer = (kept) => (kept ? new Response(kept.body, kept) : fetch(event.request));
    event.respondWith(caches.match(name, { cacheName: SHELL.name }).then(answer));
  }
});
