"""An archive in S3, Google Cloud Storage or Azure Blob Storage, through obstore.

Its blocking calls are used, since its own threads can crash the interpreter if they answer as that exits.
"""

import os
import re
from datetime import timedelta
from functools import cached_property
from typing import TYPE_CHECKING

from controller.archive.store import Store
from policies.records.details import without

if TYPE_CHECKING:
    from obstore.store import ObjectStore

_SECRET_VARIABLE = re.compile("(AWS|AZURE|GOOGLE)_.*(KEY|SECRET|TOKEN|SAS|PASSWORD)", re.IGNORECASE)
_LONGEST_ERROR = 300


class Bucket(Store):
    @cached_property
    def _bucket(self) -> "ObjectStore":
        from obstore.store import from_url

        # The queue retries. obstore's own three minutes of retries would hide a failure for that long.
        return from_url(self.url, retry_config={"max_retries": 2, "retry_timeout": timedelta(seconds=30)})

    def _put(self, key: str, data: bytes) -> None:
        # In one request, as a multipart upload that is cut off stays in the bucket, unseen and billed.
        self._bucket.put(key, data, use_multipart=False)

    def _get(self, key: str) -> bytes:
        return bytes(self._bucket.get(key).bytes())

    def _sizes(self, prefix: str) -> dict[str, int]:
        found = self._bucket.list(prefix, chunk_size=1000).collect()
        return {each["path"].removeprefix(f"{prefix}/"): each["size"] for each in found}

    def _words(self, error: Exception) -> str:
        """A server's answer can quote the signed request, and a URL can hold a token."""
        text = str(error).partition("\n\nDebug source")[0]
        code = re.search(r"<Code>(\w+)</Code>", text)
        text = re.split("[<{\n]", text)[0] + (code[1] if code else "")
        text = re.sub(r"(?<=://)[^/\s]*@|\?\S*", "", text)
        secrets = (value for name, value in os.environ.items() if _SECRET_VARIABLE.match(name))
        return without(secrets, text).strip()[:_LONGEST_ERROR]
