"""Each built-in operation's own part of the replay."""

from verify.replay.filter.recheck import recheck_filter
from verify.replay.reference.recheck import recheck_reference
from verify.replay.scan.recheck import recheck_scan
from verify.replay.softmax.recheck import recheck_softmax

RECHECKS = {
    "filter": recheck_filter,
    "reference": recheck_reference,
    "scan": recheck_scan,
    "softmax": recheck_softmax,
    "rms-softmax": recheck_softmax,
}
