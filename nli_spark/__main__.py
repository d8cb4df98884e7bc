from nli_spark.cli import main

main()
