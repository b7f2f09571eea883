from worker.cli import main

if __name__ == "__main__":  # A child process of `recallq serve` loads this file again.
    main()
