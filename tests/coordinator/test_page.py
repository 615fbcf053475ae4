import json
import os
import subprocess
import urllib.error
import urllib.request

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select

from hil_tests.needs import need
from hil_tests.wired.fleet import LocalFleet
from hil_tests.wired.processes import wait_for
from tests.coordinator.sample_fleet import populate


@pytest.fixture
def fleet(tmp_path, processes, policy):
    fleet = LocalFleet(tmp_path, processes, [policy])
    with fleet.open() as store:
        populate(store, 4, per_group=2)
        store.store.note(2e9, "<script>document.title = 'owned'</script>")
    fleet.start()
    fleet.url = f"http://127.0.0.1:{fleet.config.web.port}"
    return fleet


def fetch(url, data=None, **headers):
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
            urllib.request.Request(url, data, headers)
        ) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()


@pytest.fixture
def browser(tmp_path):
    options = webdriver.ChromeOptions()
    options.binary_location = need("chromium")
    quiet = [
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        "--disable-quic",
        "--no-first-run",
    ]
    for flag in ["--headless", "--disable-gpu", f"--user-data-dir={tmp_path}/browser", *quiet] + ["--no-sandbox"] * (
        os.geteuid() == 0
    ):
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(need("chromedriver"))) as browser:
        browser.implicitly_wait(60)
        yield browser


def test_an_operator_logs_in_looks_pauses_and_rolls_back(fleet, browser):
    def press(label):
        browser.find_element(By.XPATH, f"//button[.='{label}']").click()

    browser.get(fleet.url + "/device/device-0000")
    browser.find_element(By.NAME, "password").send_keys("guess\n")
    assert "not the password" in browser.find_element(By.CSS_SELECTOR, "[role=alert]").text
    browser.find_element(By.NAME, "password").send_keys((fleet.root / "keys/web-password").read_text())
    assert browser.find_element(By.ID, "device-count").text == "4"
    assert "disinfection overdue" in browser.find_element(By.ID, "groups").text
    assert "<script>" in browser.find_element(By.TAG_NAME, "main").text and browser.title == "Fleet · Stoker"
    assert browser.execute_script("return performance.getEntriesByType('resource').length") == 0

    press("Pause")
    browser.find_element(By.XPATH, "//button[.='Resume']")
    Select(browser.find_element(By.NAME, "version")).select_by_value("1")
    press("Roll back…")
    press("Roll back")
    browser.find_element(By.LINK_TEXT, "group-0000").click()
    browser.find_element(By.XPATH, "//h1[contains(., 'Group')]")  # the fleet's page has the next link too
    browser.find_element(By.LINK_TEXT, "device-0000").click()
    browser.find_element(By.XPATH, "//h1[contains(., 'Device')]")
    captions = {each.text for each in browser.find_elements(By.TAG_NAME, "figcaption")}
    assert {"Reward", "Reputation", "Building meter, kWh a day"} <= captions
    model = fleet.status()["models"]["hot-water-tank"]
    assert model["paused"] and "rolled back to version 1" in model["releases"][0]["cause"]

    browser.get(fleet.url)
    Select(browser.find_element(By.NAME, "version")).select_by_value("classical")
    press("Roll back…")
    press("Roll back")
    browser.find_element(By.XPATH, "//td[contains(., 'rolled back to the classical controller')]")

    cookie = "{name}={value}".format_map(browser.get_cookies()[0])
    assert fetch(fleet.url + "/pause", b"paused=no", Cookie=cookie)[0] == 403  # as another site's form would
    press("Log out")
    browser.find_element(By.NAME, "password")
    assert "device-0000" not in fetch(fleet.url, Cookie=cookie)[1]


def test_only_the_health_check_answers_without_a_login(fleet):
    wait_for(lambda: fetch(fleet.url + "/health")[0] == 200, "health")
    assert json.loads(fetch(fleet.url + "/health")[1]) == {"intake": True, "broker": True}
    for path, data in [("/", None), ("/group/group-0000", None), ("/metrics", None), ("/pause", b"paused=yes")]:
        assert "device-0000" not in fetch(fleet.url + path, data)[1]
    assert not fleet.status()["models"]["hot-water-tank"]["paused"]
    assert fetch(fleet.url + "/login", bytes(5000))[0] == 413
    assert [fetch(fleet.url + "/login", b"password=x")[0] for _ in range(30)].count(429) >= 10

    metrics = fetch(
        fleet.url + "/metrics", Authorization="Bearer " + (fleet.root / "keys/metrics-token").read_text().strip()
    )[1]
    assert 'stoker_device_alarm{alarm="disinfection_overdue",device="device-0001",group="group-0000"} 1.0' in metrics
    subprocess.run([need("promtool"), "check", "metrics"], input=metrics, text=True, check=True)
