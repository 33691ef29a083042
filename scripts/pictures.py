"""Renders the pictures in docs/images. Run it from the repository's root: python -m scripts.pictures"""

import tempfile
from pathlib import Path

from scripts import morning, week
from tests.support.browser import chromium
from tests.support.pages import Website
from tests.support.smtp import MailServer

IMAGES = Path("docs/images")


def main():
    with tempfile.TemporaryDirectory() as folder, MailServer() as inbox, chromium() as browser:
        site = Website(Path(folder), week.CONFIG.replace("PORT", str(inbox.port)))
        week.live(site.rig)

        page = browser.new_page(viewport={"width": 1360, "height": 892}, timezone_id="UTC", locale="en-US")
        with site.serving() as url:
            page.goto(f"{url}/")
            page.screenshot(path=IMAGES / "overview.png")

        openings = [mail for mail in inbox.mails if mail.subject == "[Airflow] orders_etl.load failed"]
        page = browser.new_page(viewport={"width": 680, "height": 100}, device_scale_factor=2)
        page.set_content(openings[-1].html)
        page.screenshot(path=IMAGES / "message.png", full_page=True)

    with tempfile.TemporaryDirectory() as folder, MailServer() as inbox, chromium() as browser:
        site = Website(Path(folder), morning.CONFIG.replace("PORT", str(inbox.port)))
        morning.live(site.rig)

        page = browser.new_page(viewport={"width": 1200, "height": 892}, timezone_id="UTC", locale="en-US")
        with site.serving() as url:
            page.goto(f"{url}/alerts/{morning.WARNING}")
            chain = page.locator("#chain").bounding_box()
            clip = {"x": 0, "y": 0, "width": 1200, "height": chain["y"] + chain["height"] + 12}
            page.screenshot(path=IMAGES / "chain.png", full_page=True, clip=clip)


if __name__ == "__main__":
    main()
