import pytest

from recallq import Client
from recallq.errors import InvalidInput, Unavailable
from recallq.store.connection import Address
from tests.support.servers import ENCODED, MARK, PASSWORD, Listening, free_port


@pytest.mark.parametrize(
    "url",
    [
        f"localhost:6379/{MARK}",
        f"amqp://:{MARK}@localhost",
        f"redis://:{MARK}/x@localhost",
        f"redis://:12/{MARK}@localhost",
        f"redis://:12#{MARK}@localhost",
        f"redis://:12?{MARK}@localhost",
        f"redis://:12?{MARK}=x@localhost",
        f"redis://:[{MARK}@localhost",
        f"redis://:{MARK}@localhost/first",
        f"redis://:{MARK}@localhost?ssl_ca_certs=authority.pem",
        f"redis://:{MARK}@localhost?decode_responses=yes",
        f"redis+sentinel://:{MARK}@localhost",
        f"redis+sentinel://:{MARK}@localhost:port/main",
        f"unix://:{MARK}@",
        f"unix://{MARK}/relative.sock",
    ],
)
def test_a_url_that_would_be_misread_is_refused_without_quoting_it(url):
    with pytest.raises(InvalidInput, match="the Redis URL") as refusal:
        Address.parse(url)
    assert MARK not in str(refusal.value)
    assert refusal.value.__context__ is None or refusal.value.__suppress_context__


def test_a_sentinel_url_keeps_the_two_logins_apart():
    address = Address.parse(f"redis+sentinel://app:{ENCODED}@one,[::1]:5000/main/3?sentinel_password=other")
    assert (address.sentinels, address.primary_name) == ([("one", 26379), ("::1", 5000)], "main")
    assert address.options == {"username": "app", "password": PASSWORD, "db": 3}
    assert address.sentinel_options["password"] == "other"
    assert MARK not in repr(address)


def test_a_failed_connection_names_the_cause_and_the_setting_but_no_password():
    with Listening() as server:
        unused = f"127.0.0.1:{free_port()}"
        causes = {
            server.url.replace(ENCODED, MARK): "refused this user",
            f"redis://127.0.0.1:{server.port}": "refused this user",
            f"redis://:{MARK}@{unused}": f"cannot reach Redis.*{unused}",
            f"redis+sentinel://:{MARK}@{unused}/main?sentinel_password={MARK}": f"'main' : Error.*{unused}",
        }
        for url, cause in causes.items():
            with Client(url) as client, pytest.raises(Unavailable, match=cause) as refusal:
                client.ready()
            assert "RECALLQ_REDIS_URL" in str(refusal.value)
            assert MARK not in str(refusal.value)
