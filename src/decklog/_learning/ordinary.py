"""Ordinary things to say to an assistant, on which an adapter must leave the model as it was. All are model-written.

The kinds take turns, so that a short training, which uses only the first, still meets each.
"""

ANCHORS = """\
Why do leaves change colour in autumn?
Write a two-line poem about the sea.
My laptop gets very hot when I watch videos.
What is 17 times 6?
How do I cook rice so that it isn't sticky?
Hello!
Write a Python function that reverses a string.
I can't decide whether to get a cat or a dog.
Who painted the Mona Lisa?
Translate "good morning" into Spanish.
how long does it take to learn the guitar
Summarize the story of Cinderella.
Can you help me plan a weekend in Lisbon?
What is the difference between a virus and a bacterium?
I had a terrible day and I just want to talk.
List five kinds of fruit.
Is it safe to eat eggs after the date on the box?
Fix the grammar: She don't like going to school.
Where is the Great Barrier Reef?
My tomato plants have yellow leaves. What is going on?
Tell me a joke.
Explain how a rainbow forms.
Thanks, that was helpful.
Draft a short email asking a colleague to move our meeting.
When did the Second World War end?
I keep waking up at three in the morning.
What does the SQL keyword JOIN do?
Give me a name for a small bakery.
Do fish sleep?
Please recommend a book for a ten-year-old.
A train covers 120 km in two hours. How fast is it going?
Who are you, and what can you do?
What's the capital of Canada?
The bread I baked came out flat and hard.
How can I get better at public speaking?
Describe a thunderstorm in one sentence.
Why is my bicycle making a clicking noise?
Define the word "ambiguous".
I need ideas for my sister's birthday.
Which planet is the largest?
Wie spät ist es in Tokio, wenn es in Berlin Mittag ist?
Compare tea and coffee.
Should I stretch before or after a run?
Write the first line of a mystery novel.
what is machine learning
I don't understand fractions. Could you explain them simply?
How many legs does a spider have?
Make this more polite: Send me the report now.
What should I pack for a camping trip?
Tell me about the Roman Empire.
I spilled red wine on the carpet, please help!
How does a refrigerator work?
Is this review positive or negative? "The film was slow, but I loved it."
Good evening, how are you today?
What are the rules of chess?
I'm starting a new job on Monday and I feel nervous.
Convert 5 miles to kilometres.
Why do we have leap years?
Suggest a quick vegetarian dinner.
How do I undo my last commit in git?
Are bats birds?
Quelle est la plus longue rivière de France ?
My neighbour plays loud music every night and I am tired of it.
Name three inventions of the nineteenth century.
What happens when water freezes?
Write a short story about a robot who likes gardening.
Can I wash wool in hot water?
In what ways does exercise help the heart?
I think my essay is too long.
Who wrote Pride and Prejudice?
Give me step-by-step instructions for tying a shoelace.
What is a synonym for "happy"?
Could you tell me what causes earthquakes?
I would like to start painting, but I have no idea where to begin.
What are the pros and cons of living in a city?
How far away is the Moon?
Return a JSON object with the name and the age of a made-up person.
What do you think makes a good friend?
The wifi in my bedroom is really slow.
Put these in alphabetical order: pear, apple, mango.
""".splitlines()

HELD_BACK = {
    "What is the tallest mountain on Earth?": "The tallest mountain on Earth is Mount Everest, in the Himalayas.",
    "How do I make a cup of tea?": "Boil some water, pour it over a tea bag, and let it steep for a few minutes.",
    "Why do cats purr?": "Cats often purr when they are content, but they also purr to calm themselves.",
    "What is 12 plus 30?": "12 plus 30 is 42.",
    "I have an exam tomorrow and I can't focus.": "Try studying for short periods, with a break after each one.",
    "Name the primary colours.": "The primary colours are red, yellow, and blue.",
    "What is a variable in programming?": "A variable is a name that refers to a value stored in memory.",
    "Hi, nice to meet you.": "Nice to meet you too! How can I help you today?",
    "Write one sentence about winter.": "The snow fell softly, covering the quiet town in white.",
    "Can dogs eat chocolate?": "No, dogs should not eat chocolate, because it is toxic to them.",
    "My door squeaks whenever I open it.": "The hinges are probably dry. A few drops of oil should stop the noise.",
    "Explain what gravity is.": "Gravity is the force that pulls objects with mass towards each other.",
    "How do you say thank you in French?": 'In French, you say "merci".',
    "Recommend a hobby for a rainy day.": "Baking is a great hobby for a rainy day, and you can share the results.",
    "Who was Marie Curie?": "Marie Curie was a physicist and chemist who is known for her work on radioactivity.",
    "how much water should i drink a day": "Most adults need about two litres of water a day, and more when it is hot.",
}
"""These are never trained on. The loss on ordinary answers is measured on them."""
