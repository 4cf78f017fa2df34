import os
import shutil

from selenium import webdriver


def chromium(downloads=None):
    """Start the system's browser, or else the one that Selenium downloads."""
    os.environ["SE_AVOID_STATS"] = "true"
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium") or ""
    flags = (
        "headless disable-gpu disable-background-networking disable-component-update disable-sync window-size=1400,900"
    )
    for flag in [*flags.split(), *["no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)]:
        options.add_argument(f"--{flag}")
    options.add_experimental_option("prefs", {"download.default_directory": str(downloads)} if downloads else {})
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    return webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver")))
