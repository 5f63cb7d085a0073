import sys

from lane_unet_training.cli import main

sys.exit(main())
