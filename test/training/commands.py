from lane_unet_training.cli import main


def run_train(command):
    return main(command.split())
