"""A real browser, at the width of a desktop or of a phone."""

import os
from contextlib import contextmanager

from selenium import webdriver

from hil_tests.needs import need

DESKTOP, PHONE = (1280, 900), (390, 844)
QUIET = ["background-networking", "component-update", "sync", "quic", "gpu"]


@contextmanager
def chromium(folder):
    options = webdriver.ChromeOptions()
    options.binary_location, options.accept_insecure_certs = need("chromium"), True  # it does not know a fleet's CA
    flags = ["--headless", "--no-first-run", f"--user-data-dir={folder}", *(f"--disable-{each}" for each in QUIET)]
    for flag in flags + ["--no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(need("chromedriver"))) as browser:
        browser.implicitly_wait(60)
        yield browser


def resize(browser, size):
    metrics = {"width": size[0], "height": size[1], "deviceScaleFactor": 1, "mobile": size == PHONE}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)


def fits(browser, size):
    """The page is laid out for this width, and does not scroll sideways."""
    page = "[innerWidth, document.documentElement.scrollWidth]"
    window, content = browser.execute_script(f"return {page}")
    return content <= window == size[0]
