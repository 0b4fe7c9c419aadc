// The benchmark's half in the browser: node taps.mjs URL
import { launch, PHONE } from "./browser.mjs";

const browser = await launch();
const page = await (await browser.newContext(PHONE)).newPage();
await page.goto(process.argv[2]);
await page.waitForSelector("#results li");
const first = await page.evaluate(() => ({
  first_list_s: performance.now() / 1000,
  first_list_mb: performance.getEntries().reduce((sum, entry) => sum + (entry.transferSize ?? 0), 0) / 1e6,
}));
await page.evaluate(() => navigator.serviceWorker.ready);
const taps = await page.evaluate(async () => {
  const times = [];
  for (let tap = 0; tap < 30; tap++) {
    const start = performance.now();
    await new Promise((done) => {
      new MutationObserver(done).observe(document.getElementById("results"), { childList: true });
      document.querySelector(".use").click();
    });
    document.body.getBoundingClientRect(); // with layout
    times.push(performance.now() - start);
    await new Promise(requestAnimationFrame);
  }
  return times.sort((a, b) => a - b);
});
console.log(JSON.stringify({ ...first, median_tap_ms: taps[15], worst_tap_ms: taps.at(-1) }));
await browser.close();
