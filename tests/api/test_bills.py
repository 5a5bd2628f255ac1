import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.test.client import BOUNDARY, MULTIPART_CONTENT, encode_multipart

from pricing.models import BillDelivery
from tests.support.api import holder
from tests.support.bills import encoded, row


@pytest.mark.parametrize("by_page", [False, True])
def test_an_upload_that_is_cut_short_does_not_pass_for_the_whole_month(admin_client, by_page):
    client, path = (admin_client, "/bill/set-up/") if by_page else (holder(admin=True), "/api/v1/bills/")
    files = [SimpleUploadedFile(f"{name}.csv", encoded([row(name, "1")])) for name in ("i-1", "i-2")]
    form = encode_multipart(BOUNDARY, {"action": "upload", "file": files})
    assert client.generic("POST", path, form[:-100], MULTIPART_CONTENT).status_code == 400
    assert not BillDelivery.objects.exists()
    client.generic("POST", path, form, MULTIPART_CONTENT)
    assert BillDelivery.objects.get().rows == 2
