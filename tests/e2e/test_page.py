"""The page at /, in Chromium. PIXMILL_SCREENSHOTS names a folder for pictures of it."""

import base64
import os
import re
import shutil

import pytest
from http_calls import HttpDaemon, write_decoder
from pipeline_files import ROOT, SHIPPED, photo
from raw import eventually
from selenium import webdriver
from selenium.webdriver.chrome.service import Service

MARKUP = '<img src=x onerror="document.title=1">'
DROP = """
const [name, bytes] = arguments, dataTransfer = new DataTransfer();
dataTransfer.items.add(new File([Uint8Array.from(atob(bytes), (c) => c.charCodeAt(0))], name));
document.body.dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true, cancelable: true}));
"""


class Browser(webdriver.Chrome):
    def one(self, selector):
        return self.find_element("css selector", selector)

    def cards(self):
        items = self.find_elements("css selector", "#cards li")
        return {item.text.partition("\n")[0]: item.text for item in items}

    def await_status(self, words):
        eventually(lambda: words in self.one("#status").text)

    def drop(self, name, file):
        self.execute_script(DROP, name, base64.b64encode(file).decode())

    def picture(self, name):
        if folder := os.environ.get("PIXMILL_SCREENSHOTS"):
            self.save_screenshot(f"{folder}/{name}.png")


@pytest.fixture(scope="module")
def chromium():
    options = webdriver.ChromeOptions()
    # It may run as root, and it reaches nothing but the daemon.
    for flag in ("headless", "no-sandbox", "no-proxy-server", "window-size=1100,1000"):
        options.add_argument(f"--{flag}")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with Browser(options=options, service=Service("/usr/bin/chromedriver")) as browser:
        yield browser


@pytest.fixture
def browser(chromium):
    yield chromium
    # Refusals are logged too, as the network's. Anything else is a script's fault or the policy's.
    assert [entry for entry in chromium.get_log("browser") if entry["source"] != "network"] == []


def test_a_chosen_file_goes_through_each_shipped_pipeline(browser):
    with HttpDaemon(SHIPPED) as daemon:
        browser.get(daemon.url)
        assert "Gives FLOAT32 [3, 224, 224]" in browser.cards()["imagenet"]
        assert not browser.one("#token").is_displayed()
        browser.one("#file").send_keys(str(ROOT / "docs/images/gallery.jpg"))
        browser.await_status("succeeded")
        browser.picture("results")
        cards = browser.cards()
        assert re.search(r"JPEG, 256 × 256 · [\d.]+ kB · \d+ ms", cards["thumbnail"])  # noqa: RUF001
        assert re.search(r"FLOAT32 \[3, 640, 640\]\nTensor · 4.9 MB", cards["letterbox"])
        assert "gRPC" in cards["face-align"]
        image = browser.one("#cards img")
        assert image.is_displayed()
        assert image.accessible_name == "gallery.jpg after thumbnail"
        assert browser.one("#file").accessible_name.startswith("Drop an image")

        browser.drop("notes.txt", b"no image")
        browser.await_status("notes.txt (8 B): 0 of")
        assert "Error 400" in browser.cards()["thumbnail"]
        browser.set_window_size(360, 900)
        browser.picture("errors")
        assert browser.execute_script("return document.body.scrollWidth <= innerWidth")
        browser.set_window_size(1100, 1000)
    browser.drop("late.png", photo(60, 40, "PNG"))
    browser.await_status("late.png (")
    eventually(lambda: "did not answer" in browser.cards()["thumbnail"])


def test_a_token_is_asked_for_and_text_stays_text(browser, tmp_path):
    write_decoder(tmp_path, "pixels", description=f"</script>{MARKUP}")
    shutil.copy(SHIPPED / "thumbnail.json", tmp_path)
    (tokens := tmp_path / "tokens").write_text("ann-secret\n")

    def check_text():
        browser.drop(f"{MARKUP}.png", photo(60, 40, "PNG"))
        browser.await_status("2 of 2 succeeded")
        assert MARKUP in browser.one("#status").text
        assert f"</script>{MARKUP}\nUINT8 [40, 60, 3]" in browser.cards()["pixels"]
        assert (browser.title, len(browser.find_elements("tag name", "img"))) == ("pixmill", 1)

    with HttpDaemon(tmp_path, token_file=tokens) as daemon:
        browser.get(daemon.url)
        assert browser.cards() == {}
        browser.switch_to.active_element.send_keys("wrong\n")
        browser.await_status("Error 401")
        browser.picture("token")
        browser.one("#token").clear()
        browser.one("#token").send_keys(" ann-secret \n")
        eventually(browser.cards)
        check_text()
    with HttpDaemon(tmp_path) as daemon:
        browser.get(daemon.url)
        check_text()


def test_a_daemon_without_pipelines_says_what_to_do(browser, tmp_path):
    with HttpDaemon(tmp_path) as daemon:
        browser.get(daemon.url)
        browser.await_status("--pipelines")
