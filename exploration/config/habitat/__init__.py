"""The yacs configs of OccupancyAnticipation, habitat-baselines up to 0.2.2 and habitat-pointnav-aux, as ours."""
