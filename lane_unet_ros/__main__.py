import sys

from lane_unet_ros.cli.main import main

sys.exit(main())
