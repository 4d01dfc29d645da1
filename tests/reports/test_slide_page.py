import os
import shutil

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By


@pytest.fixture
def browser(tmp_path):
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (chromium and driver):
        pytest.skip("chromium and chromedriver are not installed")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    quiet = "gpu", "quic", "background-networking", "component-update", "sync"
    for flag in ("headless", "no-first-run", f"user-data-dir={tmp_path}", *(f"disable-{name}" for name in quiet)):
        options.add_argument(f"--{flag}")
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as window:
        yield window


def test_a_person_gets_from_the_batch_to_the_top_cell(browser, screened, read_table):
    cells = read_table(screened / "cells.csv")
    browser.get((screened.parent / "report.html").as_uri())
    browser.find_element(By.LINK_TEXT, "slide.tif").click()
    assert browser.execute_script("return [...document.images].every(image => image.naturalWidth > 0)")
    assert browser.execute_script("return performance.getEntriesByType('resource').length") == 0
    assert browser.get_log("browser") == []

    pin, overview = browser.find_element(By.LINK_TEXT, "1"), browser.find_element(By.CSS_SELECTOR, ".map img").rect
    corner = pin.rect["x"] - overview["x"], pin.rect["y"] + pin.rect["height"] - overview["y"]
    assert corner == pytest.approx([int(cells[0][axis]) * overview["width"] / 768 for axis in "xy"], abs=6)
    pin.click()
    assert f"x {cells[0]['x']}, y {cells[0]['y']}" in browser.find_element(By.CSS_SELECTOR, ":target").text
    counts = browser.find_elements(By.CSS_SELECTOR, "#counts td:nth-child(2)")
    assert sum(int(count.text) for count in counts) == len(cells)
