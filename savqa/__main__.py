from savqa.cli import main

main()
