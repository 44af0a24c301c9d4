from tests.browser.harness import chromium, page, strict

__all__ = ["chromium", "page", "strict"]
