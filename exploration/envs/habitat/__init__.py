"""habitat-lab as a simulator backend. Start reading at `backend.py`.

Habitat runs in processes of its own (`pool.py`, `simulator.py`). Its y-up axes and its action names stay in those
processes, so the rest of the project sees only its own conventions. habitat-lab is imported only when it is used.
"""
