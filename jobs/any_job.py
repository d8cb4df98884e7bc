"""The spark-submit entry point of whichever job its first argument names. spark-submit.sh runs this one."""

from nli_spark.cli import main

if __name__ == "__main__":
    main()
