"""Real Chromium, headless, which can reach nothing but 127.0.0.1."""

import os

from selenium import webdriver
from selenium.common.exceptions import WebDriverException
from selenium.webdriver.common.by import By

from tests.peers.base import wait_for
from tests.support import program

_FLAGS = (
    "--headless",
    "--disable-gpu",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--hide-scrollbars",
)


class Chromium(webdriver.Chrome):
    """Use it in a `with` block."""

    def __init__(self):
        options = webdriver.ChromeOptions()
        options.binary_location = program("chromium")
        for flag in _FLAGS + (("--no-sandbox",) if os.geteuid() == 0 else ()):
            options.add_argument(flag)
        options.accept_insecure_certs = True  # the tests' own
        options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
        # Given the driver's path, selenium fetches nothing.
        super().__init__(options, webdriver.ChromeService(program("chromedriver")))

    def one(self, selector):
        return self.find_element(By.CSS_SELECTOR, selector)

    def all(self, selector):
        return self.find_elements(By.CSS_SELECTOR, selector)

    @property
    def text(self):
        return self.execute_script("return document.body.innerText")

    def wait_for_text(self, text):
        wait_for(lambda: text in self._ask("return document.body.innerText"), lambda: self.text)

    def turn_page(self, act):
        """Calls `act`, and waits for the page that it leads to."""
        self.execute_script("window.isOld = true")
        act()
        wait_for(lambda: self._ask("return !window.isOld && document.readyState == 'complete'"))

    def press(self, text):
        """Clicks the first button or link with this text."""
        path = f"//*[self::button or self::a][normalize-space()='{text}']"
        self.turn_page(self.find_element(By.XPATH, path).click)

    def be_screen(self, width, height, *, dark=False, text_size=16):
        self.execute_cdp_cmd("Page.setFontSizes", {"fontSizes": {"standard": text_size}})
        metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
        scheme = {"name": "prefers-color-scheme", "value": "dark" if dark else "light"}
        self.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": [scheme]})

    def _ask(self, script):
        try:
            return self.execute_script(script)
        except WebDriverException:  # between two pages
            return ""
