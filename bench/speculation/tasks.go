package main

// The tasks were written before any was run. Do not change one to move a figure.

const (
	notice = `The town library will close for repairs on Monday, 3 March, and will open again on Friday, 21 March. During that time, ` +
		`books can be returned to the box outside the post office on Mill Street. No fines will be charged for books that fall due while the library is closed. ` +
		`The children's reading hour will move to the community hall, and will start at ten o'clock as usual. ` +
		`Members who have reserved a book will get a message when it is ready to collect. We thank all our readers for their patience.`

	//nolint:misspell // the task is to correct it
	letter = `Dear Ms Okafor, thank you for you're letter of last week. We has looked into the order that you placed in January, and we found that ` +
		`two of the boxes was sent to the wrong adress. The missing items will be deliverd to your office by the end of the month, and you will not be charged ` +
		`for the shipping. If their is anything else that we can do, please call our customer service team, who are happy to help. Yours sincerely, Daniel Reyes`

	function = `def summarize(data):
    total = 0
    count = 0
    largest = None
    for value in data:
        if value is None:
            continue
        total += value
        count += 1
        if largest is None or value > largest:
            largest = value
    if count == 0:
        return {"mean": None, "largest": None, "skipped": len(data)}
    return {"mean": total / count, "largest": largest, "skipped": len(data) - count}`

	settings = `{
  "name": "inventory-service",
  "port": 8080,
  "database": {"host": "db.internal", "user": "inventory", "pool_size": 10},
  "cache": {"enabled": true, "ttl_seconds": 300},
  "logging": {"level": "info", "format": "json"},
  "features": ["search", "export", "notifications"]
}`

	article = `Honey bees live in colonies of up to sixty thousand workers, all of them daughters of a single queen. The workers change jobs as they grow older, ` +
		`from cleaning cells to feeding larvae, guarding the entrance and finally gathering food.

A forager that finds a rich patch of flowers returns to the hive and performs a dance on the comb. The angle of the dance tells the other bees the direction of the flowers ` +
		`relative to the sun, and its length tells them how far to fly. Bees that follow the dance can find the flowers even if they lie several kilometres away.

In winter the colony gathers in a tight cluster around the queen. The bees shiver their flight muscles to make heat, and they live on the honey that they stored in summer.`

	lease = `1. The tenant shall pay the rent on the first day of each month by bank transfer to the account that the landlord has named.
2. The tenant shall not keep any animal in the apartment without the written consent of the landlord, which may be withdrawn if the animal causes damage or disturbs the neighbours.
3. The landlord shall keep the roof, the pipes and the heating in good repair, and shall begin any urgent repair within two working days of being told about it.
4. Either party may end this agreement by giving three months of notice in writing, and the deposit shall be returned within thirty days after the keys are handed back.`
)

// copyingTasks ask for an edit or a quotation, so a right answer repeats much of its prompt.
var copyingTasks = []string{
	"In the notice below, change \"Mill Street\" to \"Station Road\". Reply with the whole notice and change nothing else.\n\n" + notice,
	"Correct the spelling and grammar of this letter. Reply with the corrected letter only.\n\n" + letter,
	"Rename the parameter `data` to `readings` in this function. Reply with the whole function.\n\n```python\n" + function + "\n```",
	"Set the port to 9090 and the logging level to \"debug\" in this file. Reply with the whole file.\n\n```json\n" + settings + "\n```",
	article + "\n\nQuote, word for word, the whole paragraph that is about the dance.",
	lease + "\n\nQuote, word for word, the clauses about animals and about repairs.",
}

// freeTasks give the model nothing to copy. One stream gets the first few, and a batch all of them.
var freeTasks = []string{
	"Why is the sky blue during the day and red at sunset?",
	"Write a short story about a lighthouse keeper who finds a message in a bottle.",
	"I have my first job interview next week. How should I prepare?",
	"Write a Python function that checks whether a number is prime, and explain how it works.",
	"What were the main causes of the French Revolution?",
	"Plan a weekend in Lisbon for a family with two small children.",
	"Explain the difference between a virus and a bacterium.",
	"Write an email that asks my landlord to fix a broken window.",
	"How do I make a good vegetable soup?",
	"What are the advantages and the drawbacks of working from home?",
	"Describe how a bicycle's gears work.",
	"Write a poem about the first snow of the year.",
	"How does compound interest work, and why does it matter for savings?",
	"Suggest a training plan for someone who wants to run five kilometres.",
	"What is a hash table, and when should I use one?",
	"Tell me about the life of whales.",
}
