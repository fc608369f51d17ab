"""A kopf operator with sound handlers, and a timer that stamps a condition whether or not it changed."""

import datetime
import itertools

import kopf

WIDGETS = ("example.test", "v1", "widgets")
seconds = itertools.count()


@kopf.on.create(*WIDGETS)
@kopf.on.update(*WIDGETS)
def resize(spec, patch, retry, **_):
    if retry == 0:
        raise kopf.TemporaryError("not yet", delay=0.05)
    patch.status["size"] = spec["size"]


@kopf.on.delete(*WIDGETS)
def clean_up(**_):
    pass


@kopf.timer(*WIDGETS, interval=0.2, labels={"faulty": "yes"})
def stamp(patch, **_):
    time = datetime.datetime(2025, 1, 1) + datetime.timedelta(seconds=next(seconds))
    patch.status["conditions"] = [{"type": "Ready", "status": "True", "lastTransitionTime": f"{time.isoformat()}Z"}]
