"""Runs Cinder's API, scheduler and volume managers in one process, on an in-memory bus."""
import eventlet

eventlet.monkey_patch()

import sys

from cinder import objects

objects.register_all()

from cinder import coordination, rpc, service
from cinder.common.config import CONF
from cinder.tests.unit.brick.fake_lvm import FakeBrickLVM
from oslo_log import log

FakeBrickLVM.extend_volume = lambda *args: None  # the fake driver lacks it
CONF(sys.argv[1:], project="cinder")
log.setup(CONF, "cinder")
rpc.init(CONF)
coordination.COORDINATOR.start()

workers = [service.Service.create(binary="cinder-scheduler")]
for backend in CONF.enabled_backends:
    workers.append(service.Service.create(binary="cinder-volume", host=f"{CONF.host}@{backend}", service_name=backend))
api = service.WSGIService("osapi_volume")
for worker in workers:
    eventlet.spawn(worker.start)
api.start()
eventlet.event.Event().wait()
