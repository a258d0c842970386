from libc.stdint cimport int64_t

from kinswarm.hostsim.world.buffers cimport WorldBuffers
from kinswarm.hostsim.world.turnover cimport LifeLog, Turnover


cdef class RobotLifecycle(WorldBuffers):
    cdef Turnover turnover
    cdef LifeLog log
    cdef bint needs_neighbour_search  # in the current step

    cdef init_turnover(self, experiment, seed)
    cdef int log_robot_life(self, int robot) except -1 nogil
    cdef int apply_turnover_events(self) except -1 nogil
    cdef int64_t apply_next_event(self, int robot) except -1 nogil
    cdef int power_off(self, int robot) except -1 nogil
