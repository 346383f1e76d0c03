from exploration.cli import main

raise SystemExit(main())
