// The built page in a real browser, against a real registry.
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, before, test } from "node:test";
import { launch, PHONE } from "./browser.mjs";

const PYTHON = process.env.PYTHON ?? "python3";
const work = mkdtempSync(join(tmpdir(), "ucww-web-"));
const python = (words) => execFileSync(PYTHON, ["-m", ...words.split(" ")], { cwd: work, stdio: "pipe" });
const servers = [];
let browser, url;

async function publishAndServe(model) {
  python(`server_train train city --model ${model} --out run`);
  python(`server_train export run --out bundle --vectors ${model}.json`);
  python(`server_train publish bundle --repo ${model}`);
  return serve(model);
}

async function serve(model) {
  servers.push(spawn(PYTHON, ["-m", "server_train", "serve", "--repo", model, "--port", "0"], { cwd: work }));
  return (await once(servers.at(-1).stdout, "data")).toString().trim().split(" ").at(-1);
}

before(async () => {
  python("server_train.city.generate city");
  url = await publishAndServe("blend");
  browser = await launch("--host-resolver-rules=MAP plain.test 127.0.0.1");
});

after(async () => {
  await browser?.close();
  await Promise.all(servers.map((server) => server.kill() && once(server, "exit")));
  rmSync(work, { recursive: true });
});

async function open(t, address = url, options = {}) {
  const context = await browser.newContext({ ...PHONE, ...options });
  const requests = [];
  context.on("request", (request) => requests.push(request));
  t.after(() => context.close());
  const page = await context.newPage();
  await page.goto(address);
  await page.getByText("Up to date.").waitFor();
  return { page, context, requests };
}

const items = (page) => page.locator("#results li").evaluateAll((cards) => cards.map((card) => card.dataset.item));
const result = (page, item) => page.locator(`#results li[data-item="${item}"]`);

async function use(page, title) {
  await page.getByLabel("Search").fill(title);
  await page.getByRole("button", { name: `I use this: ${title}` }).click();
  await page.getByLabel("Search").fill("");
  await page.getByText(`because you use ${title}`).first().waitFor();
}

for (const model of ["blend", "kgep", "hybrid-g"]) {
  test(`it passes the test vectors of ${model}`, async (t) => {
    const { page } = await open(t, model === "blend" ? url : await publishAndServe(model), {
      timezoneId: "America/Denver",
    });
    const vectors = JSON.parse(readFileSync(join(work, `${model}.json`)));
    const check = (given) => page.evaluate(async (one) => (await import("./vectors.js")).check(one), given);
    assert.deepEqual(await check(vectors), []);
    assert.ok((await check({ ...vectors, live: {} })).length > 0, "the vectors notice a rule that is missing");
  });
}

test("it keeps its history and ranks after a reload with the server gone", async (t) => {
  const { page } = await open(t, await serve("blend"));
  await use(page, "Nimble Tiles");
  await page.evaluate(() => navigator.serviceWorker.ready);
  const server = servers.pop();
  server.kill();
  await once(server, "exit");
  await page.reload();
  await page.getByText("Ranking goes on with what is stored").waitFor();
  await page.getByText("because you use Nimble Tiles").first().waitFor();
  await page.getByRole("button", { name: "music", exact: true }).click();
  await page.getByText("matches your interest in music").first().waitFor();
  await page.getByRole("button", { name: "Forget everything" }).click();
  await page.getByText("popular").first().waitFor();
  assert.equal(await page.evaluate(() => localStorage.length), 0);
});

test("it picks up a withdrawal, and drops what is dismissed", async (t) => {
  const { page } = await open(t);
  const [withdrawn, dismissed] = await items(page);
  await result(page, dismissed).locator(".dismiss").click();
  python(`server_train services withdraw ${withdrawn} --repo blend`);
  await page.evaluate(() => dispatchEvent(new Event("online")));
  await result(page, withdrawn).waitFor({ state: "detached" });
  const left = await items(page);
  assert.deepEqual([left.length, left.includes(dismissed)], [12, false]);
});

test("a file that does not match its hash is refused", async (t) => {
  const { page, context } = await open(t, url, { serviceWorkers: "block" });
  const shown = await items(page);
  python(`server_train services withdraw ${shown[0]} --repo blend`);
  await context.route("**/targets/feed/*", (route) => route.fulfill({ body: "something else" }));
  await page.reload();
  await page.getByText("does not match its hash").waitFor();
  assert.deepEqual(await items(page), shown);
});

test("an SD full of HTML stays text", async (t) => {
  const html = "<img src=x onerror=window.hacked=1><script>window.hacked=1</script>";
  const hostile = {
    item: "__proto__",
    title: `Hostile ${html}`,
    category: html,
    provider: html,
    url: "javascript:window.hacked=1",
  };
  writeFileSync(join(work, "hostile.jsonl"), JSON.stringify(hostile));
  python("server_train services put hostile.jsonl --repo blend");
  const { page } = await open(t);
  await page.getByLabel("Search").fill("hostile");
  await result(page, hostile.item).locator(".use").click();
  await page.locator("#used button").waitFor();
  assert.equal(await result(page, hostile.item).locator("h3").textContent(), hostile.title);
  assert.ok((await result(page, hostile.item).textContent()).includes(hostile.url));
  assert.equal(await page.locator("main img, main script, main a").count(), 0);
  assert.equal(await page.evaluate(() => window.hacked), undefined);
});

test("no request carries the history or the place, or leaves the origin", async (t) => {
  const geolocation = { latitude: 52.6736, longitude: -8.5724 };
  const { page, requests } = await open(t, url, { geolocation, permissions: ["geolocation"] });
  await page.getByText("Place and time").click();
  await page.getByLabel("Time (empty").fill("2027-01-12T17:30");
  await page.getByRole("button", { name: "Use my location" }).click();
  await use(page, "Campus North Car Park");
  await page
    .locator("#results")
    .getByText(/^\d+ m$/)
    .first()
    .waitFor();
  await page
    .getByText(/^open until/)
    .first()
    .waitFor();
  await page.reload();
  await page.getByText("Up to date.").waitFor();
  assert.ok(requests.length > 10);
  for (const request of requests) {
    assert.deepEqual([request.method(), request.postData(), new URL(request.url()).origin], ["GET", null, url]);
    assert.doesNotMatch(request.url() + JSON.stringify(request.headers()), /campus|52\.67|8\.57|cookie|\?[a-z]/i);
  }
});

test("a kiosk has a fixed place, stores nothing and forgets when idle", async (t) => {
  const { page } = await open(t, `${url}/#kiosk=52.6736,-8.5724&idle=2`);
  await page.getByText("near here").waitFor();
  await use(page, "Bright Quest");
  assert.equal(await page.evaluate(() => localStorage.length), 0);
  await page.getByRole("heading", { name: "You use" }).waitFor({ state: "hidden" });
});

test("it says so when it lacks HTTPS, and still ranks", async (t) => {
  const { page } = await open(t, url.replace("127.0.0.1", "plain.test"));
  assert.ok(await page.getByText("did not come over HTTPS").isVisible());
  assert.equal((await items(page)).length, 12);
});
