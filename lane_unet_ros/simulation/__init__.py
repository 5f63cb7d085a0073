"""Closed-loop driving on rendered roads: courses, a vehicle, sensor faults, a controller and metrics."""
